"""CatBoost with its own text features, for R² or accuracy: cat_boost.py TRAIN TEST"""

import json
import sys

import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor

TREES = 300
MANY_VALUES = 12

train, test = map(pd.read_parquet, sys.argv[1:])
labels = train.pop("label")
truth = test.pop("label")
categories = list(train.drop(columns="text").select_dtypes(exclude="number"))
# `rnn` also reads the words of a category with many values, so CatBoost gets them too.
texts = ["text"]
for name in categories:
    if train[name].nunique() > MANY_VALUES:
        texts.append(f"words of {name}")
        train[texts[-1]] = train[name]
        test[texts[-1]] = test[name]
kind = CatBoostRegressor if labels.dtype == float else CatBoostClassifier
model = kind(TREES, verbose=False, allow_writing_files=False)
model.fit(train, labels, cat_features=categories, text_features=texts)
print(json.dumps({"score": model.score(test, truth)}))
