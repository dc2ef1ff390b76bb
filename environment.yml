# Keep in step with pyproject.toml; tests/test_dependencies.py compares the two.
# start.py adds JupyterLab's Chinese language pack with pip, since conda-forge lacks it.
# conda-forge picks a CUDA build of PyTorch when it finds an NVIDIA driver.
name: todevice
channels:
  - conda-forge  # no `nodefaults`: conda 26.7 looks for a channel of that name
dependencies:
  - python=3.12  # left free, the solver trades a newer torch for a newer Python
  - pip
  - pytorch>=2.10
  - torchvision>=0.25
  - numpy>=1.26
  - pyyaml>=6
  - matplotlib-base>=3.8
  - pillow>=10
  - tqdm>=4.66
  - huggingface_hub>=0.30
  - safetensors>=0.4
  - jupyterlab>=4.2,<5
  - ipykernel>=6.29
  - executing>=2.2.1
  - nbformat>=5.10
  - nbclient>=0.10
  - chardet>=7.4
  - cloudpickle>=3
  - nbgrader>=0.9.5,<0.10
  - jinja2>=3.1
  - mistune>=3
  - sqlalchemy>=2
  - alembic>=1.7
  - filelock>=3.13
  - babel>=2.14
  - python-dateutil>=2.8.2
  - nbval>=0.11,<0.12
  - pytest>=8.4
  - pytest-xdist>=3.8
  - hypothesis>=6.100
  - selenium>=4.20
  - psutil>=6
  - scikit-learn>=1.4
  - ruff>=0.12
  - mypy>=1.15
  - hatchling>=1.27
