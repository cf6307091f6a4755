#pragma once

// posta, with export to ONNX. It needs no other library.

#include "posta/onnx/export.hpp"
#include "posta/posta.hpp"
