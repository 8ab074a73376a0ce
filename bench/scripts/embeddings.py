"""Search text embeddings by cosine, label queries by their neighbours, and group them by topic."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

embeddings = np.load("embeddings.npy")
topics = pd.read_csv("glosses.csv")["topic"].to_numpy()
corpus, queries, corpus_topics, query_topics = train_test_split(
    embeddings, topics, test_size=10_000, random_state=0
)

search = NearestNeighbors(n_neighbors=10, metric="cosine", n_jobs=-1).fit(corpus)
distances, hits = search.kneighbors(queries)
print("mean distance:", distances.mean())
print("precision at 10:", (corpus_topics[hits] == query_topics[:, None]).mean())

classifier = KNeighborsClassifier(15, weights="distance", n_jobs=-1).fit(corpus, corpus_topics)
print("accuracy:", classifier.score(queries, query_topics))
print("inertia of 100 groups:", KMeans(100, random_state=0).fit(corpus).inertia_)
