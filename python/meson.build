if meson.version().version_compare('>=1.3.0')
  python = import('python').find_installation(pure: false)

  python.extension_module(
    '_native',
    files(
      'sklearnpatch/_native/boost_fit.c',
      'sklearnpatch/_native/boost_hooks.c',
      'sklearnpatch/_native/buffers.c',
      'sklearnpatch/_native/call.c',
      'sklearnpatch/_native/dbscan.c',
      'sklearnpatch/_native/devices.c',
      'sklearnpatch/_native/forest.c',
      'sklearnpatch/_native/forest_fit.c',
      'sklearnpatch/_native/hdbscan.c',
      'sklearnpatch/_native/impute.c',
      'sklearnpatch/_native/kmeans.c',
      'sklearnpatch/_native/metadata.c',
      'sklearnpatch/_native/module.c',
      'sklearnpatch/_native/neighbors.c',
      'sklearnpatch/_native/optics.c',
      'sklearnpatch/_native/records.c',
      'sklearnpatch/_native/silhouette.c',
      'sklearnpatch/_native/tree_objects.c',
    ),
    dependencies: accel_static_dep,
    # Our copy of the library stays private, so a libaccel.so in the process cannot replace it.
    link_args: cc.get_supported_link_arguments('-Wl,--exclude-libs,ALL', '-Wl,-Bsymbolic'),
    limited_api: '3.11',
    subdir: 'sklearnpatch',
    install: true,
    install_tag: 'python-runtime',
  )

  # Meson's exclusions take no wildcards, so each package's __pycache__ is listed.
  bytecode_folders = run_command(
    python,
    '-c',
    '''
import pathlib, sys
root = pathlib.Path(sys.argv[1])
print(*(path.relative_to(root).with_name("__pycache__") for path in root.rglob("__init__.py")))
''',
    meson.current_source_dir() / 'sklearnpatch',
    check: true,
  ).stdout().split()

  install_subdir(
    'sklearnpatch',
    install_dir: python.get_install_dir(),
    exclude_directories: ['_native'] + bytecode_folders,
    install_tag: 'python-runtime',
  )
else
  error('The Python package needs Meson 1.3 or later; `pip install .` fetches one.')
endif
