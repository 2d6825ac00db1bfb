"""CatBoost with its own text features, for R² or accuracy: cat_boost.py TRAIN TEST"""

import json
import sys

import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor

TREES = 300

train, test = map(pd.read_parquet, sys.argv[1:])
labels = train.pop("label")
truth = test.pop("label")
categories = list(train.drop(columns="text").select_dtypes(exclude="number"))
kind = CatBoostRegressor if labels.dtype == float else CatBoostClassifier
model = kind(TREES, verbose=False, allow_writing_files=False)
model.fit(train, labels, cat_features=categories, text_features=["text"])
print(json.dumps({"score": model.score(test, truth)}))
