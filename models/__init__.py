"""The shipped models: a folder each, with its recipe, NetX file and model card."""
