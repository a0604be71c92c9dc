"""Known laws of 1 to 5 inputs, and networks trained on them, for measuring the search for formulas.

`HELD_OUT` was fixed before the search was written, and nothing is tuned on it. Tune on `DEVELOPMENT`.
A law's `numbers` are its distinct constants once factors are merged, leaving out 1 and whole or half exponents.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.linalg

import surrogate_net
from surrogate_net.symbolic.formula import Formula, input_variables
from surrogate_net.symbolic.parse import parse_lines

TRAINED_TO = 0.005  # RMS error over the law's spread, on rows that training did not see


class Law(NamedTuple):
    text: str
    numbers: int
    ranges: dict[str, tuple[float, float]]

    @property
    def logarithmic(self):
        """Inputs that span a factor of 50 or more are drawn, and fed to the network, by their logarithms."""
        return np.array([0 < 50 * low <= high for low, high in self.ranges.values()])

    def samples(self, rows, seed):
        low, high = np.array(list(self.ranges.values()), float).T
        share = np.random.default_rng(seed).uniform(size=(rows, len(low)))
        with np.errstate(all="ignore"):
            return np.where(self.logarithmic, low * (high / low) ** share, low + share * (high - low))

    def __call__(self, x):
        names = dict(zip(self.ranges, input_variables(len(self.ranges)), strict=True))
        return Formula(len(names), (parse_lines(self.text.split(";"), names),)).predict(x)[:, 0]


def law(text, numbers, **ranges):
    return Law(text, numbers, ranges)


HELD_OUT = {
    "Reichardt's wall law": law(
        "log(1 + 0.41*y)/0.41 + 7.8*(1 - exp(-y/11) - y/11*exp(-y/3))", 4, y=(0.5, 1000)
    ),
    "Werner-Wengle wall law": law("min(y, 8.3*y**(1/7))", 2, y=(1, 300)),
    "Sutherland's viscosity": law("1.458e-6*T**1.5/(T + 110.4)", 2, T=(100, 2000)),
    "Clift-Gauvin drag": law("24/Re*(1 + 0.15*Re**0.687) + 0.42/(1 + 42500*Re**-1.16)", 6, Re=(20, 2e5)),
    "Haaland's friction": law("1.636/log((e/3.7)**1.11 + 6.9/Re)**2", 4, Re=(4e3, 1e8), e=(1e-6, 0.05)),
    "Gnielinski's Nusselt number": law(
        "f = 0.125/(0.79*log(Re) - 1.64)**2; f*(Re - 1000)*Pr/(1 + 12.7*sqrt(f)*(Pr**(2/3) - 1))",
        5, Re=(3e3, 1e6), Pr=(0.5, 100),
    ),
    "Churchill-Chu Nusselt number": law(
        "(0.825 + 0.387*Ra**(1/6)/(1 + (0.492/Pr)**(9/16))**(8/27))**2", 6, Ra=(1e2, 1e9), Pr=(0.02, 100)
    ),
    "van Driest's viscosity": law("0.1681*(y*(1 - exp(-y/26)))**2*S", 2, y=(1, 40), S=(0.05, 1)),
    "Wen-Yu drag": law("24/(e*Re)*(1 + 0.15*(e*Re)**0.687)*e**-2.65", 4, Re=(5, 1000), e=(0.5, 1)),
    "Planck's radiance": law("1.191e8/(L**5*(exp(14388/(L*T)) - 1))", 2, L=(1, 10), T=(800, 1600)),
    "Area-Mach relation": law(
        "((2 + (g - 1)*M**2)/(g + 1))**((g + 1)/(2*(g - 1)))/M", 2, M=(0.2, 3), g=(1.2, 1.67)
    ),
    "Redlich-Kwong pressure": law(
        "8.314*T/(v - 2.97e-5) - 6.46/(sqrt(T)*v*(v + 2.97e-5))", 3, T=(310, 500), v=(6e-5, 5e-4)
    ),
    "Arrhenius rate": law(
        "1.3e8*exp(-24358/T)*F**-0.3*O**1.3", 4, T=(1400, 2200), F=(0.01, 0.1), O=(0.02, 0.2)
    ),
    "WALE viscosity": law("0.25*D**2*Q**1.5/(S**2.5 + Q**1.25)", 2, D=(0.5, 2), S=(0.1, 2), Q=(0.05, 3)),
    "Whitaker's Nusselt number": law(
        "2 + (0.4*sqrt(Re) + 0.06*Re**(2/3))*Pr**0.4*m**0.25", 5, Re=(3.5, 7.6e4), Pr=(0.71, 380), m=(1, 3.2)
    ),
    "SST viscosity": law("k/max(w, S*F/0.31)", 1, k=(0.1, 1), w=(2, 10), S=(0.5, 5), F=(0.1, 1)),
    "Monin-Obukhov wind": law(
        "u/0.4*(log(z/z0) + 5*z/L)", 2, u=(0.1, 0.6), z=(2, 50), z0=(1e-3, 0.5), L=(50, 500)
    ),
    "Guelder's flame speed": law(
        "0.422*f**0.15*exp(-5.18*(f - 1.075)**2)*(T/300)**2/sqrt(p)*(1 - 2.5*d)",
        5, f=(0.6, 1.4), T=(300, 600), p=(1, 10), d=(0, 0.2),
    ),
    "Ergun's pressure drop": law(
        "u*(1 - e)/(e**3*d)*(150*m*(1 - e)/d + 1.75*r*u)",
        2, u=(0.1, 1), e=(0.35, 0.55), d=(1e-3, 3e-3), m=(1.5e-5, 4e-5), r=(0.5, 3),
    ),
    "Flat plate's heat flux": law(
        "0.185*r*u*dT/(0.4343*log(r*u*x/m))**2.584",
        2, r=(0.4, 1.3), u=(20, 100), x=(0.1, 3), m=(1.5e-5, 3e-5), dT=(-50, 100),
    ),
}  # fmt: skip

DEVELOPMENT = {
    "Spalart-Allmaras f_w": law("g = r + 0.3*(r**6 - r); g*(65/(g**6 + 64))**(1/6)", 4, r=(0, 2)),
    "Lennard-Jones potential": law("4*(r**-12 - r**-6)", 1, r=(0.97, 2.5)),
    "Kader's temperature": law(
        "G = 0.01*(Pr*y)**4/(1 + 5*Pr**3*y);"
        "Pr*y*exp(-G) + (2.12*log((1 + y)*Pr) + (3.85*Pr**(1/3) - 1.3)**2)*exp(-1/G)",
        6, y=(1, 300), Pr=(0.5, 7),
    ),
    "Counterflow effectiveness": law("E = exp(-N*(1 - C)); (1 - E)/(1 - C*E)", 0, N=(0.2, 5), C=(0, 0.9)),
    "Churchill-Bernstein": law(
        "0.3 + 0.62*sqrt(Re)*Pr**(1/3)/(1 + (0.4/Pr)**(2/3))**0.25*(1 + (Re/282000)**0.625)**0.8",
        9, Re=(1e2, 1e6), Pr=(0.1, 100),
    ),
    "Carreau viscosity": law("0.05 + 0.95*(1 + (L*g)**2)**((n - 1)/2)", 3, g=(0.1, 100), L=(0.5, 3), n=(0.2, 0.8)),
    "Lindemann fall-off": law(
        "k = 50*exp(-3000/T); k/(1 + 0.002*k*T/(p*a))", 3, T=(800, 2000), p=(0.3, 100), a=(0.5, 2)
    ),
    "Realisable C_mu": law("k**2/e/(4.04 + 2.12*k/e*sqrt(S**2 + W**2))", 2, k=(0.3, 2), e=(0.5, 3), S=(0, 5), W=(0, 5)),
    "Capped mixing velocity": law("min(0.4*d*a, 0.17*h*b)", 2, d=(0.1, 1), a=(0.5, 2), h=(0.5, 2), b=(0.5, 2)),
    "Gaussian plume": law(
        "0.318*q/(u*s**2)*exp(-0.5*(y**2 + h**2)/s**2)", 2, q=(1, 3), u=(2, 6), s=(20, 40), y=(-50, 50), h=(10, 40)
    ),
}  # fmt: skip


def trained(law, seed=0, width=14):
    """A tanh network of two hidden layers. Levenberg–Marquardt steps end as soon as it is within `TRAINED_TO`."""
    x, rows = law.samples(10_000, seed), 4000
    y = law(x)
    z = np.where(law.logarithmic, np.log(np.abs(x)), x)
    scaling = {"input_mean": z.mean(axis=0), "input_std": z.std(axis=0), "output_mean": y.mean(), "output_std": y.std()}
    z, y = (z - z.mean(axis=0)) / z.std(axis=0), (y - y.mean()) / y.std()
    shapes = [(outputs, inputs + 1) for inputs, outputs in pairwise([x.shape[1], width, width, 1])]
    rng = np.random.default_rng(seed)
    weights = np.concatenate([rng.normal(0, 0.7 / n**0.5, m * n) for m, n in shapes])

    def layers(weights):
        return list(map(np.reshape, np.split(weights, np.cumsum([m * n for m, n in shapes[:-1]])), shapes, strict=True))

    def forward(weights, values):
        seen = []
        for layer in layers(weights):
            seen.append(np.column_stack([np.tanh(values) if seen else values, np.ones(len(values))]))
            values = seen[-1] @ layer.T
        return values[:, 0], seen

    damping = 10.0
    for _ in range(1000):
        if np.sqrt(np.mean((forward(weights, z[rows:])[0] - y[rows:]) ** 2)) <= TRAINED_TO:
            break
        (found, seen), slope, blocks = forward(weights, z[:rows]), np.ones((rows, 1)), []
        for layer, values in zip(layers(weights)[::-1], seen[::-1], strict=True):
            blocks.insert(0, (slope[:, :, None] * values[:, None]).reshape(rows, -1))
            slope = slope @ layer[:, :-1] * (1 - values[:, :-1] ** 2)
        jacobian, residual = np.hstack(blocks), found - y[:rows]
        normal, gradient = jacobian.T @ jacobian, jacobian.T @ residual
        for _ in range(20):
            trial = weights - scipy.linalg.solve(normal + damping * np.eye(len(weights)), gradient, assume_a="pos")
            if np.sum((forward(trial, z[:rows])[0] - y[:rows]) ** 2) < residual @ residual:
                weights, damping = trial, damping / 3
                break
            damping *= 3
    else:
        raise RuntimeError(f"{law.text} was not trained to {TRAINED_TO}")
    kinds = ["tanh", "tanh", "identity"]
    chain = surrogate_net.Network.from_layers(
        [(layer[:, :-1], layer[:, -1], kind) for layer, kind in zip(layers(weights), kinds, strict=True)]
    )
    logarithms = {str(column): "log(x)" for column in np.flatnonzero(law.logarithmic)}
    return surrogate_net.load(chain, **scaling, input_transform=logarithms or None).with_names(
        list(law.ranges), ["out"]
    )
