#pragma once

#include "posta/core/device.hpp"

inline constexpr posta::Device gpu = posta::Device::cuda;
