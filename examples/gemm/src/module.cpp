// The extension module. Arrays arrive as addresses; gemm/__init__.py checks their shapes and keeps them alive.
#include <Python.h>

#include <exception>

#include "operations.h"

namespace {

float *floats(unsigned long long address) { return reinterpret_cast<float *>(address); }

// Runs `work`, and turns a C++ exception into a RuntimeError.
template <typename Work> PyObject *guarded(Work work) {
    try {
        return work();
    } catch (const std::exception &error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
        return nullptr;
    }
}

PyObject *py_matmul(PyObject *, PyObject *arguments) {
    unsigned long long a, b, out;
    // The first matrix is m by k, and the second k by n.
    int m, k, n;
    if (!PyArg_ParseTuple(arguments, "KKKiii", &a, &b, &out, &m, &k, &n)) return nullptr;
    return guarded([&] {
        matmul(floats(a), floats(b), floats(out), m, k, n);
        return Py_BuildValue("");
    });
}

PyObject *py_linear(PyObject *, PyObject *arguments) {
    unsigned long long x, weight, bias, out;
    int m, k, n;
    if (!PyArg_ParseTuple(arguments, "KKKKiii", &x, &weight, &bias, &out, &m, &k, &n)) return nullptr;
    return guarded([&] {
        linear(floats(x), floats(weight), floats(bias), floats(out), m, k, n);
        return Py_BuildValue("");
    });
}

PyObject *py_leaky_relu(PyObject *, PyObject *arguments) {
    unsigned long long x, out;
    long long count;
    float slope;
    if (!PyArg_ParseTuple(arguments, "KKLf", &x, &out, &count, &slope)) return nullptr;
    return guarded([&] {
        leaky_relu(floats(x), floats(out), count, slope);
        return Py_BuildValue("");
    });
}

PyObject *py_cublas_version(PyObject *, PyObject *) {
    return guarded([] { return Py_BuildValue("iii", cublas_property(0), cublas_property(1), cublas_property(2)); });
}

PyMethodDef methods[] = {
    {"matmul", py_matmul, METH_VARARGS, nullptr},
    {"linear", py_linear, METH_VARARGS, nullptr},
    {"leaky_relu", py_leaky_relu, METH_VARARGS, nullptr},
    {"cublas_version", py_cublas_version, METH_NOARGS, "The major, minor and patch version of the cuBLAS in use."},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__core() { return PyModule_Create(&definition); }
