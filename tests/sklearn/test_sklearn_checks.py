from sklearn.utils.estimator_checks import parametrize_with_checks

from jsoftmax.sklearn import SoftmaxClassifier, SoftmaxClassifierCV


@parametrize_with_checks([SoftmaxClassifier(), SoftmaxClassifierCV()])
def test_scikit_learn_check(estimator, check):
    check(estimator)
