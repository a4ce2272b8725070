"""The names and explanations that reports give the metrics of metrics.json."""

MEANINGS = {
    "c_index": ("Concordance", "Share of pairs that are put in the right order; 0.5 is chance."),
    "hazard_ratio": ("Hazard ratio", "Compares the high-risk group with the low-risk group, without adjustment."),
    "hazard_ratio_per_sd": ("Hazard ratio for one SD", "For one standard deviation of the risk score."),
    "pearson_r": ("Pearson's r", "0 is chance and 1 is perfect."),
    "r2": ("R²", "0 is no better than always giving the mean."),
    "quadratic_kappa": ("Quadratic kappa", "Agreement beyond chance; a larger error counts for more."),
    "mae": ("Mean absolute error", "In the target's unit, or in grades."),
    "mae_of_the_median": ("Baseline error", "The mean absolute error of always predicting the median."),
    "rmse": ("Root mean square error", "In the target's unit."),
    "auc": ("AUC", "0.5 is chance and 1 is perfect."),
    "auprc": ("AUPRC", "Average precision. Chance is the class's share."),
    "accuracy": ("Accuracy", "Share with the right verdict."),
    "commonest_class_share": ("Baseline accuracy", "The accuracy of always predicting the commonest class."),
    "balanced_accuracy": ("Balanced accuracy", "Accuracy with every class counting equally."),
    "sensitivity": ("Sensitivity", "Share of the positives that were found."),
    "specificity": ("Specificity", "Share of the negatives that were called negative."),
    "ppv": ("PPV", "Share of positive verdicts that were right. It depends on how common the class is."),
    "npv": ("NPV", "Share of negative verdicts that were right. It depends on how common the class is."),
    "ece": ("Calibration error (ECE)", "How far stated probabilities are from the truth; 0 is best."),
    "uncertain_share": ("Marked uncertain", "Share of the verdicts that were marked uncertain."),
    "accuracy_when_sure": ("Accuracy when not uncertain", "Accuracy of the verdicts that were not marked uncertain."),
    "unmarked_error_rate": ("Unmarked errors", "Share that was wrong but not marked uncertain, or outside its range."),
    "tile_auc": ("Tile AUC", "The AUC of the tile scores against the annotations."),
    "froc": ("FROC", "Share of lesions found, averaged over 0.25 to 8 false positives a slide."),
}
OF_A_CLASS = ("auc", "auprc", "sensitivity", "specificity", "ppv", "npv")
OF_A_GROUP = ("c_index", "pearson_r", "mae", "auc", "accuracy", "sensitivity", "specificity", "ppv", "npv", "auprc")
