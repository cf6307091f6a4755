#pragma once

// The build reads these three.
#define POSTA_VERSION_MAJOR 1
#define POSTA_VERSION_MINOR 1
#define POSTA_VERSION_PATCH 0
