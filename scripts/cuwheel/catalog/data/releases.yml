# CUDA releases.
# Sources: `driver` is the branch of nvidia_driver in NVIDIA's redistrib_X.Y.0.json (after 13.0, of NVIDIA's
# cuda-compat packages); `ptx` is the .version that the release's nvcc writes; library versions are those that
# the first cuda-toolkit X.Y package on PyPI pins. Libraries that are left out are numbered as CUDA is.
#
# A release that is missing here is still handled: its PTX is taken to need a driver newer than any listed.
floors: {11: 450, 12: 525, 13: 580} # the oldest driver that runs a major's machine code
zstd_driver: 550 # the first that reads fatbins compressed with Zstandard
releases:
  "11.0": {driver: 450, ptx: "7.0"}
  "11.1": {driver: 455, ptx: "7.1"}
  "11.2": {driver: 460, ptx: "7.2"}
  "11.3": {driver: 465, ptx: "7.3"}
  "11.4": {driver: 470, ptx: "7.4"}
  "11.5": {driver: 495, ptx: "7.5"}
  "11.6": {driver: 510, ptx: "7.6"}
  "11.7": {driver: 515, ptx: "7.7"}
  "11.8":
    driver: 520
    ptx: "7.8"
    libraries: {cublas: 11.11.3.6, cufft: 10.9.0.58, curand: 10.3.0.86, cusolver: 11.4.1.48, cusparse: 11.7.5.86, npp: 11.8.0.86, nvjpeg: 11.9.0.86}
  "12.0":
    driver: 525
    ptx: "8.0"
    libraries: {cublas: 12.0.1.189, cufft: 11.0.0.21, curand: 10.3.1.50, cusolver: 11.4.2.57, cusparse: 12.0.0.76, npp: 12.0.0.30, nvjpeg: 12.0.0.28}
  "12.1":
    driver: 530
    ptx: "8.1"
    libraries: {cublas: 12.1.0.26, cufft: 11.0.2.4, curand: 10.3.2.56, cusolver: 11.4.4.55, cusparse: 12.0.2.55, npp: 12.0.2.50, nvjpeg: 12.1.0.39}
  "12.2":
    driver: 535
    ptx: "8.2"
    libraries: {cublas: 12.2.1.16, cufft: 11.0.8.15, curand: 10.3.3.53, cusolver: 11.5.0.53, cusparse: 12.1.1.53, npp: 12.1.1.14, nvjpeg: 12.1.1.14}
  "12.3":
    driver: 545
    ptx: "8.3"
    libraries: {cublas: 12.3.2.9, cufft: 11.0.11.19, curand: 10.3.4.52, cusolver: 11.5.3.52, cusparse: 12.1.3.153, npp: 12.2.2.32, nvjpeg: 12.2.3.32}
  "12.4":
    driver: 550
    ptx: "8.4"
    libraries: {cublas: 12.4.2.65, cufft: 11.2.0.44, curand: 10.3.5.119, cusolver: 11.6.0.99, cusparse: 12.3.0.142, npp: 12.2.5.2, nvjpeg: 12.3.1.89}
  "12.5":
    driver: 555
    ptx: "8.5"
    libraries: {cublas: 12.5.2.13, cufft: 11.2.3.18, curand: 10.3.6.39, cusolver: 11.6.2.40, cusparse: 12.4.1.24, npp: 12.3.0.116, nvjpeg: 12.3.2.38}
  "12.6":
    driver: 560
    ptx: "8.5"
    libraries: {cublas: 12.6.0.22, cufft: 11.2.6.28, curand: 10.3.7.37, cusolver: 11.6.4.38, cusparse: 12.5.2.23, npp: 12.3.1.23, nvjpeg: 12.3.3.23}
  "12.8":
    driver: 570
    ptx: "8.7"
    libraries: {cublas: 12.8.3.14, cufft: 11.3.3.41, cufile: 1.13.0.11, curand: 10.3.9.55, cusolver: 11.7.2.55, cusparse: 12.5.7.53, npp: 12.3.3.65, nvjpeg: 12.3.5.57}
  "12.9":
    driver: 575
    ptx: "8.8"
    libraries: {cublas: 12.9.0.13, cufft: 11.4.0.6, cufile: 1.14.0.30, curand: 10.3.10.19, cusolver: 11.7.4.40, cusparse: 12.5.9.5, npp: 12.4.0.27, nvjpeg: 12.4.0.16}
  "13.0":
    driver: 580
    ptx: "9.0"
    libraries: {cublas: 13.0.0.19, cufft: 12.0.0.15, cufile: 1.15.0.42, curand: 10.4.0.35, cusolver: 12.0.3.29, cusparse: 12.6.2.49, npp: 13.0.0.50, nvjpeg: 13.0.0.40}
  "13.1":
    driver: 590
    ptx: "9.1"
    libraries: {cublas: 13.2.0.9, cufft: 12.1.0.31, cufile: 1.16.0.49, curand: 10.4.1.34, cusolver: 12.0.7.41, cusparse: 12.7.2.19, npp: 13.0.2.21, nvjpeg: 13.0.2.28}
  "13.2":
    driver: 595
    ptx: "9.2"
    libraries: {cublas: 13.3.0.5, cufft: 12.2.0.37, cufile: 1.17.0.44, curand: 10.4.2.51, cusolver: 12.1.0.51, cusparse: 12.7.9.17, npp: 13.1.0.44, nvjpeg: 13.0.4.44}
  "13.3":
    driver: 610
    ptx: "9.3"
    libraries: {cublas: 13.5.1.27, cufft: 12.3.0.29, cufile: 1.18.0.66, curand: 10.4.3.29, cusolver: 12.2.2.18, cusparse: 12.8.1.7, npp: 13.1.2.48, nvjpeg: 13.2.0.21}
  "13.4":
    ptx: "9.4"
    libraries: {cublas: 13.7.0.10, cufft: 12.4.0.16, cufile: 1.19.0.108, curand: 10.4.4.46, cusolver: 12.3.1.12, cusparse: 12.8.6.46, npp: 13.2.0.32, nvjpeg: 13.2.2.32}
  "13.5":
    ptx: "9.5"
    libraries: {cublas: 13.10.0.20, cufft: 12.5.0.14, cufile: 1.20.0.107, curand: 10.4.5.25, cusolver: 12.4.1.2, cusparse: 12.9.4.2, npp: 13.2.0.93, nvjpeg: 13.3.2.43}
