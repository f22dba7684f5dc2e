// guards/sizes.h: guards what a trace assumed about symbolic sizes and numbers.
#pragma once

namespace vartrack {

class GuardSet;
class ShapeEnv;

// Comes once, when nothing more will be assumed.
void guardAssumptions(ShapeEnv &env, GuardSet &guards);

} // namespace vartrack
