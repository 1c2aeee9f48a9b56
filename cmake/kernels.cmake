# The back ends, added to tgen_core.
