"""Language models: n-grams and small networks, scored without PyTorch."""
