from .._offload import Method

METHODS: dict[str, tuple[Method, ...]] = {
    "DecisionTreeClassifier": (),
    "DecisionTreeRegressor": (),
    "ExtraTreesClassifier": (),
    "ExtraTreesRegressor": (),
    "RandomForestClassifier": (),
    "RandomForestRegressor": (),
    "GradientBoostingClassifier": (),
    "GradientBoostingRegressor": (),
}
