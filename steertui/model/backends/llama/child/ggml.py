"""Declare the functions of ggml, llama.cpp's tensor library, that llama-cpp-python leaves out."""

from ctypes import POINTER, Structure, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from llama_cpp import llama_cpp


class GgufParameters(Structure):
    _fields_ = (("no_alloc", c_bool), ("ctx", c_void_p))


def _declare(name: str, result: Any, *arguments: Any, library: str = "ggml-base") -> Any:
    function = getattr(llama_cpp.load_shared_library(library, llama_cpp._base_path), name)
    function.restype, function.argtypes = result, arguments
    return function


name_of = _declare("ggml_get_name", c_char_p, c_void_p)
element_count = _declare("ggml_nelements", c_int64, c_void_p)
byte_count = _declare("ggml_nbytes", c_size_t, c_void_p)
is_contiguous = _declare("ggml_is_contiguous", c_bool, c_void_p)
# These two copy from and to whichever device holds the tensor, and return when the copy is complete.
tensor_get = _declare("ggml_backend_tensor_get", None, c_void_p, c_void_p, c_size_t, c_size_t)
tensor_set = _declare("ggml_backend_tensor_set", None, c_void_p, c_void_p, c_size_t, c_size_t)

GPU, INTEGRATED_GPU = 1, 2
device_count = _declare("ggml_backend_dev_count", c_size_t, library="ggml")
device = _declare("ggml_backend_dev_get", c_void_p, c_size_t, library="ggml")
device_type = _declare("ggml_backend_dev_type", c_int, c_void_p)
device_name = _declare("ggml_backend_dev_name", c_char_p, c_void_p)
device_description = _declare("ggml_backend_dev_description", c_char_p, c_void_p)
device_memory = _declare("ggml_backend_dev_memory", None, c_void_p, POINTER(c_size_t), POINTER(c_size_t))

gguf_open = _declare("gguf_init_from_file", c_void_p, c_char_p, GgufParameters)
gguf_free = _declare("gguf_free", None, c_void_p)
gguf_key_count = _declare("gguf_get_n_kv", c_int64, c_void_p)
gguf_key = _declare("gguf_get_key", c_char_p, c_void_p, c_int64)
gguf_value_type = _declare("gguf_get_kv_type", c_int, c_void_p, c_int64)
gguf_text = _declare("gguf_get_val_str", c_char_p, c_void_p, c_int64)
gguf_value = _declare("gguf_get_val_data", c_void_p, c_void_p, c_int64)
gguf_data_offset = _declare("gguf_get_data_offset", c_size_t, c_void_p)
gguf_tensor_count = _declare("gguf_get_n_tensors", c_int64, c_void_p)
gguf_find_tensor = _declare("gguf_find_tensor", c_int64, c_void_p, c_char_p)
gguf_tensor_offset = _declare("gguf_get_tensor_offset", c_size_t, c_void_p, c_int64)
gguf_tensor_size = _declare("gguf_get_tensor_size", c_size_t, c_void_p, c_int64)
gguf_tensor_type = _declare("gguf_get_tensor_type", c_int, c_void_p, c_int64)
gguf_tensor_shape = _declare("gguf_get_tensor_ne", POINTER(c_int64), c_void_p, c_int64)
