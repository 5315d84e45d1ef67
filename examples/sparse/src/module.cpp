// The extension module. Arrays arrive as addresses; sparse/__init__.py checks them and keeps them alive.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <exception>

#include "operations.h"

namespace {

using Address = unsigned long long;

// Calls `function`, and turns a C++ exception into a RuntimeError.
template <PyObject *(*function)(PyObject *)> PyObject *guarded(PyObject *, PyObject *arguments) {
    try {
        return function(arguments);
    } catch (const std::exception &error) {
        return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
    }
}

// The matrix is in CSR form: `starts` has the index of each row's first value, and `columns` each value's column.
PyObject *py_matvec(PyObject *arguments) {
    Address starts, columns, values, x, out;
    int rows, width;
    if (!PyArg_ParseTuple(arguments, "KKKKKii", &starts, &columns, &values, &x, &out, &rows, &width)) return nullptr;
    matvec((int *)starts, (int *)columns, (float *)values, (float *)x, (float *)out, rows, width);
    return Py_BuildValue("");
}

PyObject *py_row_sums(PyObject *arguments) {
    Address starts, values, out;
    int rows;
    if (!PyArg_ParseTuple(arguments, "KKKi", &starts, &values, &out, &rows)) return nullptr;
    row_sums((int *)starts, (float *)values, (float *)out, rows);
    return Py_BuildValue("");
}

PyObject *py_machine_code(PyObject *arguments) {
    const char *expression;
    int sm;
    if (!PyArg_ParseTuple(arguments, "si", &expression, &sm)) return nullptr;
    const std::string code = machine_code(expression, sm);
    return PyBytes_FromStringAndSize(code.data(), code.size());
}

PyObject *py_apply(PyObject *arguments) {
    const char *expression;
    Address values;
    long long count;
    if (!PyArg_ParseTuple(arguments, "sKL", &expression, &values, &count)) return nullptr;
    apply(expression, (float *)values, count);
    return Py_BuildValue("");
}

PyObject *py_versions(PyObject *) {
    const auto v = versions();
    return Py_BuildValue("{s(ii)s(ii)s(ii)}", "cusparse", v[0], v[1], "nvrtc", v[2], v[3], "nvJitLink", v[4], v[5]);
}

PyMethodDef methods[] = {
    {"matvec", guarded<py_matvec>, METH_VARARGS, nullptr},
    {"row_sums", guarded<py_row_sums>, METH_VARARGS, nullptr},
    {"apply", guarded<py_apply>, METH_VARARGS, nullptr},
    {"machine_code", guarded<py_machine_code>, METH_VARARGS, "The cubin that applies an expression, for sm_<N>."},
    {"versions", guarded<py_versions>, METH_NOARGS, "The major and minor version of each library in use."},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__core() { return PyModule_Create(&definition); }
