"""Stock functions of JAX, each as it is and with its gradient slightly off."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
import jax.scipy.stats
import numpy as np

_REAL = {
    jnp: "sin cos tan tanh sinh cosh exp expm1 exp2 square abs arctan arcsinh sinc cbrt cumsum "
    "cumprod sort flip tril mean var std prod max min median trace diff",
    jax.nn: "relu relu6 gelu silu elu selu celu softplus sigmoid log_sigmoid leaky_relu hard_tanh "
    "hard_silu soft_sign mish softmax log_softmax standardize glu",
    jax.scipy.special: "erf erfc expit logsumexp ndtr log_ndtr i0e",
    jax.scipy.stats.norm: "logpdf cdf",
    jax.scipy.linalg: "expm",
}
_POSITIVE = {jnp: "log log1p log2 sqrt reciprocal", jax.scipy.special: "gammaln digamma entr"}
_DEFINITE = {jnp.linalg: "inv det cholesky eigvalsh norm"}

FUNCTIONS, _DOMAINS = {}, {}
for domain, table in ("real", _REAL), ("positive", _POSITIVE), ("definite", _DEFINITE):
    for module, names in table.items():
        for name in names.split():
            FUNCTIONS[name], _DOMAINS[name] = getattr(module, name), domain


def inputs_of(name, seed=0):
    x = np.random.default_rng(seed).normal(size=(6, 6))
    x = {"real": x, "positive": np.exp(x), "definite": x @ x.T + np.eye(6)}[_DOMAINS[name]]
    return (jnp.asarray(x, jnp.float32),)


def off_by(function, factor):
    """The function, with the gradient of its input multiplied."""
    identity = jax.custom_vjp(lambda x: x)
    identity.defvjp(lambda x: (x, None), lambda _, dy: (dy * factor,))
    return lambda x: function(identity(x))
