"""The built-in dermoscopy classes: where each stands, and the names that public sets give it."""

from hyperderm.storage.text_files import name_key

OTHER_NAMES = {
    ("benign", "melanocytic", "nv"): (
        "nevus; nevi; naevus; naevi; nev; melanocytic nevus; melanocytic nevi; "
        "melanocytic naevus; melanocytic naevi"
    ),
    ("benign", "keratinocytic", "bkl"): (
        "benign keratosis; benign keratoses; pigmented benign keratosis; "
        "benign keratosis-like lesion; benign keratosis-like lesions"
    ),
    ("benign", "keratinocytic", "sk"): (
        "sek; seborrheic keratosis; seborrheic keratoses; seborrhoeic keratosis"
    ),
    ("benign", "keratinocytic", "sl"): "solar lentigo",
    ("benign", "keratinocytic", "lplk"): "lichen planus-like keratosis; lichenoid keratosis",
    ("benign", "soft tissue", "df"): "dermatofibroma",
    ("benign", "soft tissue", "vasc"): (
        "vascular lesion; vascular lesions; vascular skin lesions; "
        "benign soft tissue proliferations - vascular"
    ),
    ("malignant", "melanocytic", "mel"): (
        "melanoma; malignant melanoma; malignant melanocytic proliferations (melanoma)"
    ),
    ("malignant", "keratinocytic", "akiec"): (
        "ak; ack; actinic keratosis; actinic keratoses; solar or actinic keratosis; "
        "actinic keratoses and intraepithelial carcinoma; "
        "actinic keratoses and intraepithelial carcinomae"
    ),
    ("malignant", "keratinocytic", "bcc"): "basal cell carcinoma",
    ("malignant", "keratinocytic", "scc"): "squamous cell carcinoma",
}

CODES = {
    name_key(name): path[-1]
    for path, names in OTHER_NAMES.items()
    for name in (path[-1], *names.split(";"))
}
"""The code of a built-in class, by the key of any of its names."""
