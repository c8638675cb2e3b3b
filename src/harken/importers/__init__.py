"""Other toolkits' models, loaded into Harken's layers."""
