// tests/harness/pch.h: what every C++ test includes, compiled once.
#include "tests/harness/scene.h"
