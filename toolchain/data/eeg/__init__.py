"""EEG for seizure detection: EDF files, CHB-MIT, clips of it, and the Bonn set, cut into labelled windows."""
