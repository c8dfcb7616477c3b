"""The built-in models by name."""

from bench.core.built_ins import BuiltIns

_PLACES = {
    "gcn": "gcn:GCN",
    "gat": "gat:GAT",
    "rgsla": "rgsla.model:RGSLA",
    "mlp": "mlp:MLP",
    "knn-gcn": "knn_gcn:KnnGCN",
    "jaccard": "jaccard:Jaccard",
    "drop-train": "drop_train:DropTrain",
    "self-train": "self_train:SelfTrain",
    "gcn-jaccard": "adapters.deeprobust_models:GCNJaccard",
    "gcn-svd": "adapters.deeprobust_models:GCNSVD",
    "rgcn": "adapters.deeprobust_models:RGCN",
    "simp-gcn": "adapters.deeprobust_models:SimPGCN",
    "pro-gnn": "adapters.deeprobust_models:ProGNN",
    "deeprobust-gcn": "adapters.deeprobust_models:DeepRobustGCN",
    "deeprobust-gat": "adapters.deeprobust_models:DeepRobustGAT",
    "feature-kernel": "feature_kernel:FeatureKernel",
    "feature-first": "feature_first:FeatureFirst",
    "appnp": "appnp:APPNP",
    "gnnguard": "gnnguard:GNNGuard",
    "soft-median": "soft_median:SoftMedian",
    "rung": "rung:RUNG",
    "stable": "stable.model:STABLE",
    "gprgnn": "gprgnn:GPRGNN",
    "robust-gcn": "robust_gcn:RobustGCN",
    "svd": "svd:SVD",
    "evennet": "evennet:EvenNet",
    "noisy-gcn": "noisy_gcn:NoisyGCN",
    "elastic-gnn": "elastic_gnn:ElasticGNN",
    "garnet": "garnet:GARNET",
}
MODELS = BuiltIns("bench.models", _PLACES)
