"""The works that the methods paragraph cites."""

_SNUFFY = "Jafarinia H, et al. Snuffy: efficient whole slide image classifier. ECCV 2024."
_MVH = (
    "MVH-MIL: computation-aware WSI analysis with hybrid hyperbolic-Euclidean embeddings and dynamic "
    "sparsity. Anonymous CVPR submission."
)
_ILSE = "Ilse M, Tomczak J, Welling M. Attention-based deep multiple instance learning. ICML 2018."

OF_METHODS: dict[str, tuple[str, ...]] = {
    "mvh-snuffy": (_SNUFFY, _MVH, _ILSE),
    "mvh": (_MVH,),
    "slide": (_MVH,),
    "snuffy": (_SNUFFY,),
    "abmil": (_ILSE,),
    "gated": (_ILSE,),
    "clam": (
        "Lu MY, et al. Data-efficient and weakly supervised computational pathology on whole-slide images. "
        "Nat Biomed Eng 2021.",
    ),
    "dsmil": (
        "Li B, Li Y, Eliceiri KW. Dual-stream multiple instance learning network for whole slide image "
        "classification with self-supervised contrastive learning. CVPR 2021.",
    ),
    "transmil": (
        "Shao Z, et al. TransMIL: transformer based correlated multiple instance learning for whole slide "
        "image classification. NeurIPS 2021.",
    ),
    "dtfd": (
        "Zhang H, et al. DTFD-MIL: double-tier feature distillation multiple instance learning for "
        "histopathology whole slide image classification. CVPR 2022.",
    ),
    "longnet": ("Ding J, et al. LongNet: scaling transformers to 1,000,000,000 tokens. arXiv:2307.02486, 2023.",),
    "gigapath": (
        "Xu H, et al. A whole-slide foundation model for digital pathology from real-world data. Nature 2024.",
    ),
    "s4mil": (
        "Fillioux L, et al. Structured state space models for multiple instance learning in digital "
        "pathology. MICCAI 2023.",
    ),
    "mambamil": (
        "Yang S, Wang Y, Chen H. MambaMIL: enhancing long sequence modeling with sequence reordering in "
        "computational pathology. MICCAI 2024.",
    ),
    "dgmil": (
        "Qu L, et al. DGMIL: distribution guided multiple instance learning for whole slide image "
        "classification. MICCAI 2022.",
    ),
    "kat": (
        "Zheng Y, et al. Kernel attention transformer for histopathology whole slide image analysis and "
        "assistant cancer diagnosis. IEEE Trans Med Imaging 2023.",
    ),
    "hipt": (
        "Chen RJ, et al. Scaling vision transformers to gigapixel images via hierarchical self-supervised "
        "learning. CVPR 2022.",
    ),
}
"""The key is a method's name, or the first word of it."""

ADAMW = "Loshchilov I, Hutter F. Decoupled weight decay regularization. ICLR 2019."
PLATT = (
    "Platt J. Probabilistic outputs for support vector machines and comparisons to regularized likelihood"
    " methods. Advances in Large Margin Classifiers, 1999."
)
CONFORMAL = "Vovk V, Gammerman A, Shafer G. Algorithmic Learning in a Random World. Springer, 2005."
BOOTSTRAP = "Efron B. Bootstrap methods: another look at the jackknife. Ann Stat 1979."
HARRELL = "Harrell FE, et al. Evaluating the yield of medical tests. JAMA 1982."
KAPLAN_MEIER = "Kaplan EL, Meier P. Nonparametric estimation from incomplete observations. J Am Stat Assoc 1958."
COX = "Cox DR. Regression models and life-tables. J R Stat Soc B 1972."
SITES = (
    "Howard FM, et al. The impact of site-specific digital histology signatures on deep learning model "
    "accuracy and bias. Nat Commun 2021."
)


def of_method(name: str) -> tuple[str, ...]:
    return OF_METHODS.get(name) or OF_METHODS.get(name.partition("-")[0], ())
