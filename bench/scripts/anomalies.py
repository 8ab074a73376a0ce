"""Fill the gaps in hourly weather records, and flag the odd hours in two ways."""

import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.impute import KNNImputer
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

weather = pd.read_csv("weather.csv").drop(columns=["origin", "day"])
X = make_pipeline(StandardScaler(), KNNImputer()).fit_transform(weather)

forest = IsolationForest(n_estimators=300, contamination=0.01, n_jobs=-1, random_state=0)
isolated = forest.fit_predict(X) == -1
local = LocalOutlierFactor(contamination=0.01, n_jobs=-1).fit_predict(X) == -1

print("flagged by either:", (isolated | local).sum())
print("mean isolation score:", -forest.score_samples(X).mean())
print("mean humidity when flagged:", weather["humid"][isolated].mean())
