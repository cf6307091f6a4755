#pragma once

// Image and volume files, and data sets of them. Beyond Eigen, these need stb_image and zlib.
#include "posta/io/downscaled_images.hpp"
#include "posta/io/image.hpp"
#include "posta/io/nifti.hpp"
#include "posta/io/npy.hpp"
#include "posta/io/paired_images.hpp"
#include "posta/posta.hpp"
