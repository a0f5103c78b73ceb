// The calls that the probe makes into the job's Python. They are in its stable ABI, and are
// declared here so that this builds without Python's headers.

#ifndef FIRSTFAULT_PYTHON_NATIVE_INTERPRETER_H_
#define FIRSTFAULT_PYTHON_NATIVE_INTERPRETER_H_

extern "C" {
int Py_IsInitialized();
void* PyEval_GetFrame();
int Py_AddPendingCall(int (*function)(void*), void* argument);
}

#endif  // FIRSTFAULT_PYTHON_NATIVE_INTERPRETER_H_
