#pragma once

// What a codelet gets from <math.h>, beside the functions that it always has. Tiles have no doubles, so the names
// without an f and the constants are of floats too.

#include "firmware/maths.hpp"

#define INFINITY __builtin_inff()
#define HUGE_VALF INFINITY
#define NAN __builtin_nanf("")
#define M_E 2.718281828F
#define M_LN2 0.693147181F
#define M_PI 3.141592654F
#define M_SQRT2 1.414213562F
#define M_SQRT1_2 0.707106781F

#define IPUSIM_MATHS(name) \
  inline float name(float x) { return name##f(x); }
IPUSIM_MATHS_OF_ONE(IPUSIM_MATHS)
#undef IPUSIM_MATHS

#define IPUSIM_MATHS(name) \
  inline float name(float x, float y) { return name##f(x, y); }
IPUSIM_MATHS_OF_TWO(IPUSIM_MATHS)
#undef IPUSIM_MATHS

inline float fma(float x, float y, float z) { return fmaf(x, y, z); }
