"""SetFit on MiniLM, with five pairs a row, one epoch and its default head: set_fit.py TRAIN TEST"""

import json
import sys
import tempfile

import pandas as pd
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

train, test = (pd.read_csv(path).set_axis(["text", "label"], axis=1) for path in sys.argv[1:])
model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
with tempfile.TemporaryDirectory() as folder:
    settings = TrainingArguments(
        folder, num_epochs=1, num_iterations=5, report_to="none", save_strategy="no"
    )
    Trainer(model=model, args=settings, train_dataset=Dataset.from_pandas(train)).train()
right = model.predict(list(test["text"]), as_numpy=True) == test["label"]
print(json.dumps({"accuracy": right.mean()}))
