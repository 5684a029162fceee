"""The built-in dermoscopy classes: where each stands, its other names, and what it includes."""

import re
from functools import lru_cache

from hyperderm.storage.text_files import name_key

_ACTINIC_KERATOSIS = "ak; ack; actinic keratosis; actinic keratoses; solar or actinic keratosis"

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
        f"{_ACTINIC_KERATOSIS}; actinic keratoses and intraepithelial carcinoma; "
        "actinic keratoses and intraepithelial carcinomae"
    ),
    ("malignant", "keratinocytic", "bcc"): "basal cell carcinoma",
    ("malignant", "keratinocytic", "scc"): "sccka; squamous cell carcinoma",
}

CODES = {
    name_key(name): path[-1]
    for path, names in OTHER_NAMES.items()
    for name in (path[-1], *names.split(";"))
}
"""The code of a built-in class, by the key of any of its names."""

WORDS = {
    "nv": "nevus",
    "nev": "nevus",
    "bkl": "benign keratosis",
    "sk": "seborrheic keratosis",
    "sek": "seborrheic keratosis",
    "sl": "solar lentigo",
    "lplk": "lichen planus-like keratosis",
    "df": "dermatofibroma",
    "vasc": "vascular lesion",
    "mel": "melanoma",
    "ak": "actinic keratosis",
    "ack": "actinic keratosis",
    "akiec": "actinic keratosis or intraepithelial carcinoma",
    "bcc": "basal cell carcinoma",
    "scc": "squamous cell carcinoma",
    "sccka": "squamous cell carcinoma or keratoacanthoma",
    "ben oth": "other benign lesion",
    "mal oth": "other malignant lesion",
    "inf": "inflammatory or infectious condition",
    "benign/melanocytic": "benign melanocytic lesion",
    "benign/keratinocytic": "benign keratinocytic lesion",
    "benign/soft tissue": "benign soft tissue lesion",
    "malignant/melanocytic": "malignant melanocytic lesion",
    "malignant/keratinocytic": "malignant keratinocytic lesion",
}
"""What the published sets' codes and the built-in branches stand for, by their keys."""

ACTINIC_KERATOSIS = frozenset(map(name_key, _ACTINIC_KERATOSIS.split(";")))
"""These are read as `akiec`, but a class of such a name does not include carcinoma in situ."""

# The finer diagnoses of the ISIC Archive and the published sets, as patterns for their keys. They
# are spelt out, so that free text such as `nevus, melanoma` or `melanoma?` matches none.
_SUBTYPES = {
    ("nv",): (
        "(blue|clark|combined|congenital|dermal|dysplastic|halo|nevocytic|recurrent"
        "|reed or spitz) nevus|(atypical|pigmented) spindle cell nevus of reed"
        "|blue nevus, (cellular|common|epithelioid|plaque type|sclerosing)"
        "|nevus, (acral|agminated|atypical(, dysplastic, or clark)?|balloon cell|bap 1 deficient"
        "|clark|combined|congenital(, by hist.*)?|deep penetrating|dysplastic|halo|lentiginous"
        "|meyerson|nos(, (compound|dermal|junctional))?|of special anatomic site"
        "|recurrent or persistent|reed|spilus|spitz)"
    ),
    ("sk", "bkl"): "seborrheic keratosis,? (clonal|irritated)|melanoacanthoma",
    ("sl", "bkl"): "ink spot lentigo",
    ("bkl",): "lentigo nos|(clear|large) cell acanthoma",
    ("df",): "dermatofibroma, (aneurysmal|atypical|cellular|epithelioid|hemosiderotic)",
    ("vasc",): (
        "angioma|angiokeratoma|pyogenic granuloma|granuloma pyogenic|telangiectas(ia|es)"
        "|hemangioma(, (cherry|hobnail|infantile|tufted))?|lymphangioma(, (superficial|deep))?"
        "|(acquired elastotic|arteriovenous|glomeruloid|verrucous"
        "|(non|rapidly )involuting congenital) hemangioma"
        "|(arterio venous|capillary vascular|venous) malformation|venous lake|vascular spider"
        "|other vascular or lymphatic malformation or hamartoma|acroangiodermatitis of mali"
        "|angiolymphoid hyperplasia with eosinophilia|glomangiomyoma|glomus tumor|nevus anemicus"
        "|hemorrhagic lesions|dermal and subcutaneous hemorhage"
        "|((mucosal|subungual|subcorneal and intracorneal) )?hemorrhage"
    ),
    ("mel",): (
        "melanoma (invasive|in situ)(, .*)?|melanoma,? (nos|metastasis|acral lentiginous)"
        r"|melanoma \((in situ|.* mm)\)|lentigo maligna( melanoma)?"
        r"|nodular melanoma([ -]\(nm\))?|superficial spreading melanoma( ssm)?"
    ),
    ("akiec",): (
        "actinic keratosis, (acantholytic|atrophic|bowenoid|hypertrophic|lichenoid)"
        "|solar or actinic cheilitis|indeterminate epidermal proliferations"
    ),
    ("akiec", "scc"): "squamous cell carcinoma in situ(, bowens disease)?|bowen'?s disease",
    ("bcc",): (
        "basal cell carcinoma,? (combined subtypes|fibroeipthelial|infiltrating|(micro)?nodular"
        "|morpheiform|sclerosing or morpheaform|superficial|with \\w+ differentiation)"
        "|solid cystic basal cell carcinoma|baso squamous carcinoma"
    ),
    ("scc",): (
        "squamous cell carcinoma, (nos|invasive(, .*)?)|verrucous carcinoma(, .* type)?"
        "|(squamous cell carcinoma )?keratoacanthoma"
    ),
}
_WIDER = {"sk": ("bkl",), "sl": ("bkl",), "lplk": ("bkl",)}


@lru_cache(maxsize=8192)
def codes_above(name: str) -> tuple[str, ...]:
    """The built-in classes that include the finer diagnosis `name`, the nearest first."""
    key = name_key(name)
    found = (codes for codes, pattern in _SUBTYPES.items() if re.fullmatch(pattern, key))
    return next(found, _WIDER.get(CODES.get(key, ""), ()))
