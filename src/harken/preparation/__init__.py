"""The work of `harken prepare`: any corpus in, checked manifests and an audit out."""
