"""The model interface, the models, and their samplers and chains."""
