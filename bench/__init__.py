"""Races sklearnpatch against its peers. Run `python -m bench --help`."""
