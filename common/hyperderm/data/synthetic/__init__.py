"""Seeded pictures that look a little like lesions, for the demo and for tests.

sets       writing a set and its table
lesions    each class's looks, and painting them
clinics    each site's mix of classes, and its camera
patients   an age, a sex and a body site that suit the class
"""

from hyperderm.data.synthetic.sets import built_in_set, write_synthetic, write_synthetic_sites

__all__ = ["built_in_set", "write_synthetic", "write_synthetic_sites"]
