"""Classify definitions by topic, and find those that nearly repeat another."""

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline

glosses = pd.read_csv("glosses.csv", keep_default_na=False).head(30_000)
train, test = train_test_split(glosses, random_state=0)

model = make_pipeline(TfidfVectorizer(), RandomForestClassifier(n_jobs=-1, random_state=0))
model.fit(train["gloss"], train["topic"])
print("accuracy:", accuracy_score(test["topic"], model.predict(test["gloss"])))

vectors = TfidfVectorizer().fit_transform(glosses["gloss"])
search = NearestNeighbors(n_neighbors=1, metric="cosine", n_jobs=-1).fit(vectors)
distances, _ = search.kneighbors()
print("near-duplicates:", (distances[:, 0] < 0.1).sum())
print("mean distance to the nearest:", distances.mean())
