"""Double masking (Bonawitz et al. 2017): the server can open a sum, and no single term of it.

Site u sends x_u + stream(b_u) + Σ_v ± stream(s_uv). The pairwise streams cancel in the sum. For
each site, the others then help to rebuild one secret only: b_u if it answered, or else the key to
its s_uv.
"""
