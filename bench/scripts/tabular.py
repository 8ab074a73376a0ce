"""Will a flight be late? One-hot encoding, a random forest, and a grid search."""

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

flights = pd.read_csv("flights.csv").sample(30_000, random_state=0)
X, y = flights.drop(columns="late"), flights["late"]
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

encoding = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["carrier", "origin", "dest", "month", "day"]),
    remainder=SimpleImputer(strategy="median"),
)
forest = RandomForestClassifier(n_jobs=-1, random_state=0)
search = GridSearchCV(
    Pipeline([("encode", encoding), ("forest", forest)]),
    {"forest__max_depth": [12, None], "forest__min_samples_leaf": [1, 5]},
    scoring="roc_auc",
    cv=3,
).fit(X_train, y_train)

print("best candidate:", search.best_index_)
print("cross-validated AUC:", search.best_score_)
print("test AUC:", roc_auc_score(y_test, search.predict_proba(X_test)[:, 1]))
