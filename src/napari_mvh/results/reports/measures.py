"""The figures of metrics.json as reports name and explain them."""

MEANINGS = {
    "c_index": ("Concordance", "Share of pairs that are put in the right order; 0.5 is chance."),
    "hazard_ratio": ("Hazard ratio", "Of the high-risk group against the low, with nothing adjusted for."),
    "hazard_ratio_per_sd": ("Hazard ratio for one SD", "Of the risk score."),
    "pearson_r": ("Pearson's r", "0 is chance and 1 is perfect."),
    "r2": ("R²", "0 is no better than always giving the mean."),
    "quadratic_kappa": ("Quadratic kappa", "Agreement beyond chance; a larger error counts for more."),
    "mae": ("Mean absolute error", "In the target's unit, or in grades."),
    "mae_of_the_median": ("The same without a model", "For always giving the median."),
    "rmse": ("Root mean square error", "In the target's unit."),
    "auc": ("AUC", "0.5 is chance and 1 is perfect."),
    "auprc": ("AUPRC", "Average precision. Chance is the class's share."),
    "accuracy": ("Accuracy", "Share with the right verdict."),
    "commonest_class_share": ("The same without a model", "For always naming the commonest class."),
    "balanced_accuracy": ("Balanced accuracy", "Accuracy with every class counting equally."),
    "sensitivity": ("Sensitivity", "Share of the positives that were found."),
    "specificity": ("Specificity", "Share of the others that were cleared."),
    "ppv": ("PPV", "Share of positive verdicts that were right. It depends on how common the class is."),
    "npv": ("NPV", "Share of the other verdicts that were right. Likewise."),
    "ece": ("Calibration error (ECE)", "How far stated probabilities are from the truth; 0 is best."),
    "uncertain_share": ("Marked uncertain", "Share on which the model would not commit."),
    "accuracy_when_sure": ("Accuracy when not uncertain", "On the rest."),
    "unmarked_error_rate": ("Unmarked errors", "Share that was wrong without a mark, or outside the stated range."),
    "tile_auc": ("Tile AUC", "Of the heatmap, against the annotations."),
    "froc": ("FROC", "Share of lesions found, averaged over 0.25 to 8 false positives a slide."),
}
OF_A_CLASS = ("auc", "auprc", "sensitivity", "specificity", "ppv", "npv")
OF_A_GROUP = ("c_index", "pearson_r", "mae", "auc", "accuracy", "sensitivity", "specificity", "ppv", "npv", "auprc")
