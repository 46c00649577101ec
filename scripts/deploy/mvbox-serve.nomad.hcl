# Runs "mvbox serve" on one node; see docs/deploy.md.
#
#   nomad job run -var config=/etc/mvbox/serve.yaml mvbox-serve.nomad.hcl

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
variable "config" {
  description = "The server's configuration on each node"
  default     = "/etc/mvbox/serve.yaml"
}
variable "port" {
  default = 8700
}
variable "accel" {
  description = "The nodes' mvbox_accel; emulated is for trials"
  default     = "kvm"
}
variable "mhz" {
  default = 4000
}
variable "sandboxes" {
  description = "How many run at once"
  default     = 8
}
variable "memory_mib" {
  description = "The memory of all their guests together"
  default     = 8192
}

job "mvbox-serve" {
  type = "service"

  constraint {
    attribute = "${meta.mvbox_accel}"
    value     = var.accel
  }

  # A sandbox lives in one server, so a second instance would not know the first one's.
  group "server" {
    count = 1

    network {
      port "api" {
        static = var.port
      }
    }
    service {
      name     = "mvbox"
      provider = "nomad"
      port     = "api"

      # This check holds with TLS and without.
      check {
        type     = "tcp"
        interval = "10s"
        timeout  = "2s"
      }
    }

    task "serve" {
      driver = "raw_exec"
      user   = var.user

      config {
        command = "${var.prefix}/bin/mvbox"
        args = [
          "serve",
          "--config=${var.config}",
          "--listen=${NOMAD_ADDR_api}",
          "--max-sandboxes=${var.sandboxes}",
          "--max-memory=${var.memory_mib}M",
          "--drain-timeout=20s",
        ]
      }
      env {
        MVBOX_HOME  = var.home
        MVBOX_CACHE = "${var.home}/snapshots"
        MVBOX_ACCEL = var.accel
      }

      # Beside the guests' memory: the server, and each sandbox's processes and any emulator.
      resources {
        cpu    = var.mhz
        memory = var.memory_mib + 512 + var.sandboxes * (var.accel == "kvm" ? 256 : 768)
      }

      # The server drains for 20 s, and has the rest of the time to seal its records.
      kill_signal  = "SIGTERM"
      kill_timeout = "30s"
    }
  }
}
