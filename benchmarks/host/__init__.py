"""The suite behind `./dev bench`: the host back end beside XLA:CPU."""
