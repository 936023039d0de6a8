"""with_cleanlab.py FILE.npz: prints the images that it flags, then all of them, the worst first."""

import sys
import warnings

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import cross_val_predict

warnings.simplefilter("ignore")
with np.load(sys.argv[1]) as file:
    x, labels = file["x"].astype(float), file["labels"]
u, strengths, _ = np.linalg.svd(x, full_matrices=False)  # The same fits, in fewer dimensions.
classifier = LogisticRegressionCV(cv=3, scoring="neg_log_loss")
probabilities = cross_val_predict(classifier, u * strengths, labels, cv=5, method="predict_proba")
print(
    *find_label_issues(labels, probabilities, return_indices_ranked_by="self_confidence", n_jobs=1)
)
print(*np.argsort(get_label_quality_scores(labels, probabilities)))
