{
  global: cu*; nvrtc*;
  local: *;
};
