"""The works that a methods paragraph cites."""

from typing import NamedTuple


class Reference(NamedTuple):
    key: str
    authors: str  # as BibTeX takes them
    title: str
    source: str
    year: int

    def __str__(self) -> str:
        authors = self.authors.replace(" and others", " et al.").replace(" and ", ", ")
        return f"{authors}, “{self.title}”, {self.source} ({self.year})."


DU = Reference(
    "du2020",
    "Y. Du and M.-H. Hsieh and T. Liu and S. You and D. Tao",
    "On the learnability of quantum neural networks",
    "arXiv:2007.12369",
    2020,
)
ZHU = Reference(
    "zhu2025",
    "C. Zhu and H. Yao and Y. Liu and X. Wang",
    "Optimizer-dependent generalization bound for quantum neural networks",
    "preprint",
    2025,
)
REUPLOADING = Reference(
    "perezsalinas2020",
    "A. Pérez-Salinas and A. Cervera-Lierta and E. Gil-Fuster and J. I. Latorre",
    "Data re-uploading for a universal quantum classifier",
    "Quantum 4, 226",
    2020,
)
SHIFT = Reference(
    "schuld2019",
    "M. Schuld and V. Bergholm and C. Gogolin and J. Izaac and N. Killoran",
    "Evaluating analytic gradients on quantum hardware",
    "Phys. Rev. A 99, 032331",
    2019,
)
SPSA = Reference(
    "spall1992",
    "J. C. Spall",
    "Multivariate stochastic approximation using a simultaneous perturbation gradient approximation",
    "IEEE Trans. Autom. Control 37, 332",
    1992,
)
ADAM = Reference(
    "kingma2014",
    "D. P. Kingma and J. Ba",
    "Adam: A method for stochastic optimization",
    "arXiv:1412.6980",
    2014,
)
ZNE = Reference(
    "temme2017",
    "K. Temme and S. Bravyi and J. M. Gambetta",
    "Error mitigation for short-depth quantum circuits",
    "Phys. Rev. Lett. 119, 180509",
    2017,
)
MITIQ = Reference(
    "larose2022",
    "R. LaRose and others",
    "Mitiq: A software package for error mitigation on noisy quantum computers",
    "Quantum 6, 774",
    2022,
)
QISKIT = Reference(
    "javadiabhari2024",
    "A. Javadi-Abhari and others",
    "Quantum computing with Qiskit",
    "arXiv:2405.08810",
    2024,
)
