#pragma once

// stb_image's PNG and JPEG decoders, static so that they link beside a user's own copy.

#ifdef STBI_INCLUDE_STB_IMAGE_H
#error "posta/imaging/image.hpp has its own stb_image; include yours in another source file"
#endif

#ifdef __GNUC__
#pragma GCC system_header
#endif

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#if __has_include(<stb_image.h>)
#include <stb_image.h>
#else
#include <stb/stb_image.h>
#endif
#undef STB_IMAGE_IMPLEMENTATION
