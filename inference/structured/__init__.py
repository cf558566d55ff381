"""The joint learner, the twin's fits and the HMM, behind `taskgrove.structured`."""
