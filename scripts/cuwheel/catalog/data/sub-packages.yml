# The packages of NVIDIA's Windows installer and Linux repositories that are not simply a component of toolkit.yml.
# Sources: NVIDIA's installation guides for Windows and Linux, and its redistrib manifests for 11.8 to 13.0.
# Each name is a shell pattern, for a package's name without prefixes such as `cuda-` and suffixes such as `-dev`.
#
# Metapackages that hold more than cuwheel's component of that name, by their name as Jimver/cuda-toolkit takes it.
metapackages:
  compiler: [compiler-tools]
  runtime: [libraries]
ignored:
  - reason: no driver is installed, nor any of its services; a machine with a GPU brings its own
    names: [display.*, hdaudio.*, drivers*, nvidia-driver*, driver-assistant, open, compat, fabricmanager, imex,
            nvidia-nscq, nvsdm, nvlsm, mft*, collectx-*, fs, gds*, sandbox]
  - reason: it holds documents or samples, which no build uses
    names: [documentation, demo-suite, samples, nvvm-samples, occupancy-calculator]
  - reason: it is a plug-in for an IDE, or a group of graphical tools
    names: [nsight, nsight-vse, visual-tools]
  - reason: it only sets up the system's package manager or loader
    names: [keyring, repo-*, "*config-common"]
refused:
  - reason: it is for cross-compiling; run the job on that platform, or give the input platform
    names: [cross, cross-*, "*-cross", "*-cross-*"]
# Ignored on the other system, so that one list serves a matrix of both.
only_for:
  linux: [cufile, culibos, cuobjclient, gdb, nccl, nvshmem, "*-static"]
  windows: [visual-studio-integration, nsight-nvtx]
