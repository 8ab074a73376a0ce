"""Segment borrowers with k-means, choosing k by the silhouette."""

import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import StandardScaler

customers = pd.read_csv("loans.csv").select_dtypes("number")
X = StandardScaler().fit_transform(customers)

scores = {}
for k in range(2, 16):
    labels = KMeans(k, n_init=10, random_state=0).fit_predict(X)
    scores[k] = silhouette_score(X, labels)
best = max(scores, key=scores.__getitem__)

model = KMeans(best, n_init=10, random_state=0).fit(X)
segments = customers.groupby(model.labels_)["annual_inc"].agg(["size", "mean"])
print("segments:", best)
print("silhouette:", scores[best])
print("largest segment:", segments["size"].max())
print("highest mean income:", segments["mean"].max())
