# Runs each dispatch as one "mvbox run" of the Python in its payload; see docs/deploy.md.
#
#   nomad job run mvbox.nomad.hcl
#   nomad job dispatch -meta session=42 mvbox cell.py

variable "prefix" {
  description = "Where mvbox is installed on the nodes"
  default     = "/usr/local"
}
variable "user" {
  description = "Who runs it there: a member of the kvm group"
  default     = "mvbox"
}
variable "home" {
  description = "That user's folder on each node, for records, keys, images and snapshots"
  default     = "/var/lib/mvbox"
}
variable "results" {
  description = "A folder that gets one for each dispatch; if empty, the allocation's alloc/data"
  default     = ""
}
variable "inputs" {
  description = "A folder in which a dispatch may name a file or a folder as its input"
  default     = ""
}
variable "accel" {
  description = "The nodes' mvbox_accel; emulated is for trials"
  default     = "kvm"
}
variable "cpus" {
  default = 1
}
variable "mhz_per_cpu" {
  default = 2000
}
variable "memory_mib" {
  default = 1024
}
variable "options" {
  description = "More options of mvbox run, such as a --policy"
  type        = list(string)
  default     = []
}

job "mvbox" {
  type = "batch"

  parameterized {
    payload       = "required"
    meta_optional = ["image", "input", "session", "timeout"]
  }

  # Nomad does not look for KVM. A node says that it has it with:
  #   mvbox doctor && nomad node meta apply mvbox_accel=kvm
  constraint {
    attribute = "${meta.mvbox_accel}"
    value     = var.accel
  }

  group "task" {
    # Nomad would run any failure again, and a task may have had effects. mvbox-nomad repeats
    # only what mvbox calls retryable, and refuses a replacement that Nomad places all the same.
    restart {
      attempts = 0
      mode     = "fail"
    }
    reschedule {
      attempts  = 0
      unlimited = false
    }
    disconnect {
      replace = false
    }

    task "run" {
      driver = "raw_exec"
      user   = var.user

      config {
        command = "${var.prefix}/libexec/mvbox/mvbox-nomad"
        args = concat(
          ["--accel=${var.accel}", "--cpus=${var.cpus}", "--memory=${var.memory_mib}M"],
          var.options,
        )
      }
      dispatch_payload {
        file = "cell.py"
      }
      env {
        MVBOX_HOME    = var.home
        MVBOX_CACHE   = "${var.home}/snapshots"
        MVBOX_RESULTS = var.results
        MVBOX_INPUTS  = var.inputs
      }

      # Beside the guest's memory: mvbox's processes, its copy of the output, and any emulator.
      resources {
        cpu    = var.cpus * var.mhz_per_cpu
        memory = var.memory_mib + (var.accel == "kvm" ? 256 : 768)
      }

      kill_signal  = "SIGTERM"
      kill_timeout = "30s"
    }
  }
}
