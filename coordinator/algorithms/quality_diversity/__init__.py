"""The parts of `MAPElites`: its emitters, its selection of mates, and the value of an offspring."""
