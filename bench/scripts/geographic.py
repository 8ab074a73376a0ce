"""Find conurbations among the world's towns, and each town's nearest large city."""

import numpy as np
import pandas as pd
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.neighbors import BallTree

EARTH_RADIUS_KM = 6371

towns = pd.read_csv("cities.csv", keep_default_na=False)
places = np.radians(towns[["latitude", "longitude"]].to_numpy())

dbscan = DBSCAN(eps=10 / EARTH_RADIUS_KM, min_samples=10, metric="haversine", n_jobs=-1)
labels = dbscan.fit_predict(places)
print("conurbations:", labels.max() + 1)
print("isolated towns:", (labels < 0).sum())

tree = BallTree(places[towns["population"] > 100_000], metric="haversine")
distances, _ = tree.query(places)
print("median km to a large city:", np.median(distances) * EARTH_RADIUS_KM)

hdbscan = HDBSCAN(min_cluster_size=25, metric="haversine", copy=True)
regions = hdbscan.fit_predict(places[towns["countrycode"] == "US"])
print("regions of the United States:", regions.max() + 1)
