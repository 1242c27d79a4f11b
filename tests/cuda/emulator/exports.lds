{
  global: cu*; nccl*; nvrtc*;
  local: *;
};
