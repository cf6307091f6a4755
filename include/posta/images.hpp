#pragma once

// Image and volume files, and data sets of them. Beyond Eigen, these need stb_image and zlib.
#include "posta/imaging/downscaled_images.hpp"
#include "posta/imaging/image.hpp"
#include "posta/imaging/nifti.hpp"
#include "posta/imaging/paired_images.hpp"
#include "posta/io/npy.hpp"
#include "posta/posta.hpp"
