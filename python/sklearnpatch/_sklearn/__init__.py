"""Every private scikit-learn name that the package uses, and every difference between releases.

A family's module lists its names in `private`, and offers them as its own attributes. Importing it
does not look them up. It may define `changed_layouts()`, which names the structures that the
binding can no longer read.
"""
